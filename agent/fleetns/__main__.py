from fleetns._cli import main

main()
