from textnn.cli.app import main

main()
