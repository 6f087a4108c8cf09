from pidnn.cli import main

main()
