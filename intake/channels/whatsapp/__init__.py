"""The WhatsApp channel, on the Cloud API. Its payloads stay in this package."""
