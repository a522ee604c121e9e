from streetveil.cli.main import main

main()
