"""Orders from a shop's own pages, read in the browser that the runtime provides."""

from pathlib import Path

from orders import collect_orders
from pages import SHOP

from pdpp_pipeline.connectors.kit import Run
from pdpp_pipeline.connectors.kit.browser import browse, main_with_site


def collect(run: Run) -> None:
    browse(run, SHOP, collect_orders)


if __name__ == "__main__":
    main_with_site(collect, Path(__file__).with_name("manifest.json"), SHOP)
