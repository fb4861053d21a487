from fsm_engine.cli import main

main()
