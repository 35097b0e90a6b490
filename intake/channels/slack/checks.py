"""Tries a Slack app's set-up for `midrun doctor`."""

import json
from pathlib import Path

from midrun.common.finding import Finding
from midrun.common.trouble import Outage
from midrun.intake.channel import Refused
from midrun.intake.channels.slack.api import Api
from midrun.intake.channels.slack.settings import SlackSettings

MANIFEST = Path(__file__).with_name("manifest.json")


async def check_app(api: Api, settings: SlackSettings, agent: str) -> list[Finding]:
    try:
        me = await api.post("auth.test")
        if settings.app_token:
            await api.socket_url()
    except (Outage, Refused) as error:
        is_ours = not isinstance(error, Outage) or error.needs_person
        fix = "Copy the tokens again: bot_token begins with xoxb-, and app_token with xapp-."
        return [Finding("FAIL", "Slack", str(error), fix if is_ours else "Check the network, and slack.api_url.")]
    found = [Finding("ok", "Slack", f"@{me['user']} in {me['team']} for agent {agent}")]
    if not (settings.app_token or settings.signing_secret):
        fix = "Set slack.app_token for Socket Mode, or slack.signing_secret for the Events API."
        found.append(Finding("FAIL", "Slack", "events have no way in", fix))
    wanted = json.loads(MANIFEST.read_bytes())["oauth_config"]["scopes"]["bot"]
    granted = me.headers.get("x-oauth-scopes", ",".join(wanted)).replace(" ", "").split(",")
    if lacking := [scope for scope in wanted if scope not in granted]:
        fix = f"Add them under OAuth & Permissions, as in {MANIFEST}, and install the app again."
        found.append(Finding("FAIL", "Slack", f"the app lacks the scopes {', '.join(lacking)}", fix))
    if settings.alert_chat and not await _can_post_to(api, settings.alert_chat):
        fix = "Invite the app to that channel, and check slack.alert_chat."
        found.append(Finding("FAIL", "Slack", f"the app is not in the alert chat, {settings.alert_chat}", fix))
    if not settings.allow:
        fix = "Run midrun serve and write to the app: it tells you the id to put in slack.allow."
        found.append(Finding("note", "Slack", "nobody is allowed yet", fix))
    return found


async def _can_post_to(api: Api, chat: str) -> bool:
    try:
        about = (await api.get("conversations.info", channel=chat))["channel"] or {}
    except (Outage, Refused):
        return False
    return bool(about.get("is_member") or about.get("is_im"))
