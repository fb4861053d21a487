def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def refresh(page):
    """What the page does by itself every two seconds."""
    page.evaluate("refresh()")


def place_of(locator):
    return round(locator.bounding_box()["y"])
