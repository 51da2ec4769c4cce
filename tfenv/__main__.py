from tfenv.cli import main

main()
