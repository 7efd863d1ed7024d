"""Which tile, vector width and grid a GPU launch gets. Pure functions of a problem, strides and boxes."""
