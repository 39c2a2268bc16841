from cycleprompt.cli import main

main()
