from tilebridge.cli import main

main()
