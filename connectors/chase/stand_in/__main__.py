from . import Chase

Chase().main()
