from midrun.cli import main

main()
