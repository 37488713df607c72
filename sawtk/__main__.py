from sawtk.cli.main import main

main()
