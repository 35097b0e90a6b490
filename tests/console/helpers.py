import httpx

from midrun.commands import operators
from midrun.config import load_settings
from tests.processes import API_TOKEN


async def sign_in(page, server, path="/", token=API_TOKEN):
    await page.goto(server.url + path)
    await page.get_by_label("Token").fill(token)
    await page.get_by_role("button", name="Sign in").click()
    await page.wait_for_url(lambda url: "/sign-in" not in url)


def settings_of(server):
    return load_settings(server.folder / "midrun.toml")


async def add_operator(server, capsys, name="Operator"):
    """Returns the token."""
    capsys.readouterr()
    await operators.add(settings_of(server), name)
    return capsys.readouterr().out.strip()


def client(server, token=None):
    return httpx.AsyncClient(base_url=server.url, headers=token and {"Authorization": f"Bearer {token}"}, timeout=90)


async def act(server, action, session="chat", **request):
    response = await server.http.post(f"/v1/sessions/{session}/{action}", **request)
    assert response.is_success, response.text
    return response.json()


async def conversation(server, condition=bool, session="chat"):
    """The conversation, once it exists and meets the condition."""
    async with server.http.stream("GET", "/events") as events:
        async for line in events.aiter_lines():
            if line.startswith("data:"):
                response = await server.http.get(f"/v1/sessions/{session}/messages")
                if response.is_success and condition(found := response.json()):
                    return found
    raise AssertionError("the stream ended")


def is_idle(found):
    return not found["running"] and all(message["state"] != "pending" for message in found["messages"])


async def listed(server, **query):
    return [each["session"] for each in (await server.http.get("/v1/sessions", params=query)).json()["sessions"]]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def write(page, text):
    await page.locator("form textarea").fill(text)
    await page.keyboard.press("Enter")
