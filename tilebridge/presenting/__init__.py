"""Options as people type them, and reports as they read them."""
