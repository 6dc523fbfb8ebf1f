"""What a person does in the wizard."""

from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_step(page, title):
    expect(page.locator(".stepper [aria-current]")).to_have_text(title)
    page.wait_for_load_state()


def go_on(page, title):
    press(page, "Next")
    expect_step(page, title)


def jump(page, title):
    page.locator(".stepper").get_by_text(title).click()
    expect_step(page, title)


def confirm(page):
    page.locator("#confirm [value=yes]").click()


def fill_basics(page, name, effect="only looks things up", description="Finds an order"):
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Description").fill(description)
    page.get_by_label(effect).check()


def edit(page, tool):
    page.goto(f"/tools/edit/client?id={tool['toolId']}")


def save_edit(page):
    jump(page, "Verify & Save")
    press(page, "Save changes")
    page.wait_for_url("**/tools")


def second_click(page, button):
    """The second half of a double click, which finds this button under the pointer."""
    expect(button).to_be_enabled()
    button.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


BASICS = {"toolName": "find", "toolDescription": "Finds", "effect": "read"}


class Wizard:
    def __init__(self, site, path="/tools/new/client"):
        self.site = site
        self.url = site.get(path).headers["location"].removesuffix("basics")

    def get(self, step):
        return self.site.get(self.url + step)

    def post(self, step, fields=(), do="next"):
        return self.site.post(self.url + step, data={**dict(fields), "do": do})

    def save(self, do="save"):
        self.post("agents")
        return self.post("verify", do=do).headers.get("location") == "/tools"
