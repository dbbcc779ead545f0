from types import SimpleNamespace

from pdpp_pipeline.connectors.kit.browser.tab import Tab


def test_a_control_that_appears_between_two_looks_is_found_by_its_best_selector():
    looks = []

    class Locator(str):
        def filter(self, visible):
            return self

        def count(self):
            looks.append(self)
            return len(looks) > 1

    site = SimpleNamespace(selectors={"menu": ["x-menu button", "x-menu"]})
    tab = SimpleNamespace(_site=site, page=SimpleNamespace(locator=Locator))
    assert Tab.find(tab, "menu", None) == "x-menu button"
