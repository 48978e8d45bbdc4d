from wardcast.cli import main

main()
