from . import Usaa

Usaa().main()
