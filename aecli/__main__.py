from aecli.cli.app import main

main()
