from keelmark.cli.main import main

main()
