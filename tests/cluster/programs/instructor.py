"""instructor.py TOKEN USER FOLDERS: follows a class at a Hub in a browser, and prints the rows."""

import json
import shutil
import sys

from playwright.sync_api import sync_playwright

token, user, folders = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(extra_http_headers={"Authorization": f"token {token}"})
    page.set_default_timeout(100_000)
    page.goto(f"http://127.0.0.1:8000/user/{user}/lab")
    page.get_by_role("button", name="Follow a class").click()
    page.get_by_label("Students' folders").fill(folders)
    page.keyboard.press("Enter")
    rows = page.locator(".haloscope-class tbody tr")
    rows.first.wait_for()
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    print(json.dumps(rows.evaluate_all(cells)))
