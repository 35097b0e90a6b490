"""The Slack channel. Its payloads, and slack_sdk, stay in this package."""
