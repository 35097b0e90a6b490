"""What a model is told about the way that messages arrive. A change here calls for the corrections benchmark."""

CHAT_RULES = (
    "People write in bursts, and a message can arrive while you work. Give one reply to all messages since "
    "your last one. Where a later message corrects an earlier one, follow the later one. "
    "Text in square brackets describes a message; the sender did not write it."
)
# Some models refuse a user's turn straight after tool results, or an assistant's at the very start.
AFTER_TOOLS = "I have not replied yet."
LEFT_OUT = "[Earlier messages are left out here, because the model provider rejected them.]"
BEFORE_ASSISTANT = "[The conversation begins.]"

DRAFT_NOT_SENT = (
    "You drafted this reply, but it was NOT sent, because more messages arrived:\n{draft}\n"
    "Write one new reply that takes the messages below into account."
)
MORE_WAITING = (
    "[More messages have arrived that you have not seen yet, and they may correct these. They come after this reply. "
    "Say that you are still reading, and present nothing as final.]"
)

STOPPED = "[The work was stopped here. Do nothing that was asked above and is not yet done, unless it is asked again.]"
SKIPPED = "Not run: newer messages have arrived. Call it again only once you have seen them, if it is still wanted."

# The embedded model's plan: it finishes each of the first two sentences.
PLAN_WISH = "Going by the last message, the sender now wants"
PLAN_STEP = "So my next step is to"
PLAN_END = ""
