from mmseg_tapadl.cli import main

main()
