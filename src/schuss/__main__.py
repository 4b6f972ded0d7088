from schuss.cli import main

main()
