"""The web page and the report, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from tests.support import making
from tests.support.needs import need
from tests.support.running import cli

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CASEWISE_TEST_CHROMIUM") or shutil.which("chromium")
    need(path, "chromium on PATH, or CASEWISE_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """Fails the test on any console error, policy violation, exception or dialog, in any tab."""
    faults = []
    with browser.new_context() as context:
        context.on("console", lambda message: message.type == "error" and faults.append(message.text))
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield context.new_page()
    assert not faults


def assert_pictures_load(pictures):
    expect(pictures.first).to_be_attached()
    for picture in pictures.all():
        expect(picture).not_to_have_js_property("naturalWidth", 0)


def evidence(page):
    return page.locator("section", has=page.get_by_role("heading", name="The evidence")).locator(".case")


def test_a_molecule_by_keyboard_alone(page, server):
    policy = page.goto(server.url).headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    field = page.get_by_label("SMILES")
    field.wait_for()
    for _ in range(8):
        if not field.evaluate("field => field === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.type("CCCCOC(=O)CC\n")
    answer = server.explain("odorants", "CCCCOC(=O)CC").json()
    expect(page.locator(".verdict")).to_have_text(answer["prediction"]["value"])
    expect(evidence(page).first).to_contain_text(answer["neighbors"][0]["id"])
    expect(page.locator("#notice")).to_contain_text("model-labelled")
    for heading in ("Contrast", "Nearest prototypes", "Nearest criticisms"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
    assert_pictures_load(page.locator("#answer img"))


def test_a_bad_input_is_explained_in_words_and_a_strange_one_is_flagged(page, server):
    page.goto(server.url)
    page.get_by_label("SMILES").fill("C1CC")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("alert")).to_contain_text("ring 1 is not closed")
    page.get_by_label("SMILES").fill("FC(F)(F)C(F)(F)C(F)(F)C(F)(F)C(F)(F)S(=O)(=O)Nc1ccc(Br)cc1I")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_text("This input is unfamiliar.", exact=True)).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_an_uploaded_picture_at_phone_width_and_in_print(page, server, trained):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    page.get_by_label("Model").select_option("shapes")
    page.locator("#picture").set_input_files(trained / "images/2.jpg")
    expect(page.locator(".verdict")).to_have_text("red")
    expect(page.get_by_text("Flagged for red")).to_be_visible()
    assert_pictures_load(page.locator("#answer img"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_alt_text("Example: blue").first.click()
    expect(page.locator(".verdict")).to_have_text("blue")
    page.emulate_media(media="print")
    expect(page.locator("#query")).to_be_hidden()
    expect(evidence(page).first).to_be_visible()


def test_a_case_named_with_markup_stays_text(page, server, trained):
    row = next(row for row in making.read_table(trained / "rows.csv") if row["id"] == making.MARKUP)
    page.goto(f"{server.url}/#rows")
    for name in ("x", "y", "colour"):
        page.get_by_label(name, exact=True).fill(row[name])
    page.keyboard.press("Enter")
    expect(evidence(page).first).to_contain_text(making.MARKUP)
    expect(page.get_by_text("90% interval:")).to_be_visible()
    expect(page.locator("#answer img")).to_have_count(0)


def test_browsing_each_class(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="Browse").click()
    page.locator("#browse select").select_option("unpleasant")
    gallery = server.http.get("/v1/models/odorants/prototypes?label=unpleasant").json()
    expect(page.locator("#gallery .case strong")).to_have_text(
        ["unpleasant"] * len(gallery["prototypes"] + gallery["criticisms"])
    )


def enter_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def test_a_keyed_server_asks_for_the_key_and_uses_it_for_pictures_and_the_report(page, keyed_server):
    page.goto(keyed_server.url)
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("That key was not accepted.")
    enter_key(page, "new-key")
    page.locator(".examples button").first.click()
    assert_pictures_load(page.locator("#answer img"))
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Model report").click()
    expect(opened.value.locator(".tiles").first).to_have_css("display", "grid")
    assert_pictures_load(opened.value.locator("img").nth(0))


def test_an_answer_only_key_gets_an_answer_without_identities(page, keyed_server):
    page.goto(keyed_server.url)
    enter_key(page, "answers-only")
    page.locator(".examples button").first.click()
    expect(evidence(page).first).to_contain_text("of vote")
    expect(page.locator(".case img, .case .name")).to_have_count(0)
    expect(page.get_by_role("link", name="Model report")).to_be_hidden()


@pytest.mark.parametrize(("name", "chart"), [("rows", "Predicted against actual"), ("odorants", "Confusion matrix")])
def test_the_report_is_whole_and_self_contained(page, server, name, chart):
    requests = []
    page.on("request", lambda request: request.url.startswith("data:") or requests.append(request.url))
    page.goto(f"{server.url}/v1/models/{name}/report")
    for text in (
        chart,
        "Baseline",
        "Each part of the explanation",
        "Coverage",
        "Map of the cases",
        "Squared MMD",
        "Likely label errors",
        "[label]",
    ):
        expect(page.locator("body")).to_contain_text(text)
    expect(page.locator(".tiles").first).to_have_css("display", "grid")
    assert len(requests) == 1


def test_markup_in_a_table_stays_text_in_the_report(page, tmp_path):
    table = [
        row | {name: f"{making.MARKUP}{row[name]}" for name in ("id", "grade", "colour", "note")}
        for row in making.rows(60)
    ]
    cli(
        "train",
        making.write_recipe(tmp_path, table, data={"show": ["note"]}, label=making.LABELS["class"]),
        "--store",
        tmp_path / "store",
    )
    page.goto((tmp_path / "store/rows/1/report.html").as_uri())
    expect(page.locator(".case").first).to_contain_text(making.MARKUP)
    expect(page.locator("img")).to_have_count(0)


def test_the_api_docs_render(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_text("Explain Batch")).to_be_visible()
