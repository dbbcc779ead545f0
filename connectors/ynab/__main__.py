from pathlib import Path

from ..kit import main
from .collect import collect

main(collect, Path(__file__).with_name("manifest.json"))
