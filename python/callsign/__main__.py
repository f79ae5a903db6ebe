from _callsign_command import main

main()
