import stat

from bylgja.authoring.validate import validate
from bylgja.config.workspace import Workspace
from bylgja.practice.workspace import init
from tests.support.home import ROOT


def test_a_new_workspace_equals_the_checkout_s_and_is_sound(tmp_path):
    home = tmp_path / "new" / "scrapers"
    made = {file.relative_to(home) for file in init(home) if file.name != ".env"}
    practice = [c for c in ROOT.glob("configs/*.json") if b"BYLGJA_PRACTICE_PORT" in c.read_bytes()]
    shipped = [*practice, ROOT / "configs/products.json", ROOT / "schedule.yaml"]
    assert made == {file.relative_to(ROOT) for file in shipped}
    for name in made:
        assert (home / name).read_text() == (ROOT / name).read_text(), "copy it to the starter"
    assert stat.S_IMODE((home / ".env").stat().st_mode) == 0o600
    assert [verdict.problems for verdict in validate(Workspace.at(home))] == [()] * 5


def test_init_touches_nothing_that_is_there(home):
    shop = home.path / "configs/shop.json"
    shop.write_text("mine")
    (home.path / ".env").write_text("not even valid")
    (home.path / "schedule.yaml").symlink_to("elsewhere.yaml")
    report = home.json("init")
    assert (len(report["created"]), len(report["kept"])) == (3, 3)
    assert (shop.read_text(), (home.path / ".env").read_text()) == ("mine", "not even valid")
    assert not (home.path / "elsewhere.yaml").exists()


def test_init_leaves_the_library_s_urls_to_a_config_that_already_takes_them_all(home):
    home.config("rest", {"routes": ["*"], "fields": {"title": {"selector": "h1"}}})
    init(home.path)
    assert not (home.path / "configs/products.json").exists()


def test_the_products_config_is_well_while_it_has_no_urls(home):
    init(home.path)
    [row] = home.json("health", "--source", "products")
    assert (row["state"], row["next_step"]) == ("ok", None)
    home.cli("urls", "add", "http://127.0.0.1:9/p/1")
    assert home.json("health", "--source", "products")[0]["state"] == "never_run"
