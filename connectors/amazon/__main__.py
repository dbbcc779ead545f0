from pathlib import Path

from ..kit.browser import main_with_site
from .collect import collect
from .live.site import SITE
from .recognition import RECOGNISER

main_with_site(collect, Path(__file__).with_name("manifest.json"), SITE, RECOGNISER)
