from pathlib import Path

from ..kit import main
from .collect import collect
from .recognition import RECOGNISER

main(collect, Path(__file__).with_name("manifest.json"), RECOGNISER)
