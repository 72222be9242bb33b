from bylgja.cli.main import main

main()
