from foothill._cli import main

main()
