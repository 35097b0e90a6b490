"""What a model is told about the way that messages arrive. A change here calls for the corrections benchmark."""

CHAT_RULES = (
    "Messages can arrive while you work. The latest one overrides earlier ones: drop whatever it corrects or takes "
    "back. Give one reply to them all. The sender did not write the notes in square brackets."
)
# Some models refuse a user's turn straight after tool results, or an assistant's at the very start.
AFTER_TOOLS = "I have not replied yet."
# Not in square brackets: where every request begins with one, a small model begins its answers so too.
TIME_NOTE = "(It is "
LEFT_OUT = "[Earlier messages are left out here, because the model provider rejected them.]"
BEFORE_ASSISTANT = "[The conversation begins.]"

DRAFT_NOT_SENT = '[This draft of yours was NOT sent: "{draft}" It is void if the next message changes the request.]'
MORE_WAITING = (
    "[More messages have arrived that you have not seen yet, and they may correct these. They come after this reply. "
    "Say that you are still reading, and present nothing as final.]"
)

STOPPED = "[The work was stopped here. Do nothing that was asked above and is not yet done, unless it is asked again.]"
SKIPPED = "Not run: newer messages have arrived. Call it again only once you have seen them, if it is still wanted."

# The embedded model's plan. It finishes the sentences that are left open.
PLAN_FIRST_WORDS = 'The sender first wrote "{words}"'
PLAN_LATER_WORDS = 'Then they added or corrected: "{words}"'
PLAN_WISH = "So in the end they want"
PLAN_NOTHING_DONE = "I have changed nothing yet, so there is nothing to undo."
PLAN_STEP = "My next step is to"
PLAN_REPLY = "So I tell them that"
PLAN_IN_LANGUAGE = "I answer in {language}."
PLAN_AFTER_RESULTS = "If I have all that I need, I answer in {language}, with the exact facts and no others."
NAME_THE_LANGUAGE = "Name the language of the text, in one English word."
