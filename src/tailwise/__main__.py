from tailwise._cli import main

main()
