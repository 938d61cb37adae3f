from benchmarks.speed.harness import main

main()
