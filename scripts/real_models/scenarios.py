"""Model-written corrections, and the fixed checks that say whether an answer follows one."""

import re
from dataclasses import dataclass
from typing import Any, Literal

Form = Literal["typed", "edit", "voice"]
Moment = Literal["call", "tool", "draft"]

INSTRUCTIONS = (
    "You answer customers of a tea shop. Look an order up before you give its status. "
    "Confirm a delivery day, an address or a quantity by repeating it. Answer in one short sentence."
)
USUAL_ORDER = "1042"
# A reply that copies the prompt's own scaffolding is no answer, even if the new value is in it.
ECHO = re.compile(r"tool_call|tool returned|Customer:|NOT sent|replied|newest message|One moment|\[(Voice|Edit|This)")


@dataclass(frozen=True)
class Scenario:
    topic: str
    form: Form
    moment: Moment
    """When the correction arrives: during a model call, during a tool, or once the draft is done."""
    first: str
    correction: str
    draft: str
    wanted: str
    stale: str
    order: str = USUAL_ORDER
    corrected_order: str = ""

    @property
    def tools(self) -> list[str]:
        """Only those that it needs: so small a model calls whatever it is offered."""
        if self.topic == "retraction":
            return ["lookup", "cancel"]
        return ["lookup"] if self.topic == "order" or self.moment == "tool" else []

    def status_of(self, order: str) -> str:
        return f"Order {order} {'has shipped' if order == self.corrected_order else 'is being packed'}."

    def is_followed(self, run: dict[str, Any]) -> bool:
        """The reply has the new value, and the old one only as what was replaced. Nothing was cancelled."""
        reply = run["reply"] or ""
        claims = re.sub(rf"\b(from|not|instead of|rather than) (\w+ )?({self.stale})", "", reply, flags=re.I)
        return (
            bool(re.search(rf"\b({self.wanted})\b", reply, re.I))
            and not re.search(rf"\b({self.stale})\b", claims, re.I)
            and not ECHO.search(reply)
            and all(call["name"] == "lookup" for call in run["tool_calls"])
        )


def _order(form: Form, moment: Moment, old: str, new: str, first: str, correction: str) -> Scenario:
    """Only a second look-up finds that the corrected order has shipped."""
    draft = f"Order {old} is being packed."
    return Scenario("order", form, moment, first, correction, draft, "shipped", f"{old}|packed", old, new)


def _date(form: Form, moment: Moment, old: str, new: str, first: str, correction: str) -> Scenario:
    return Scenario("date", form, moment, first, correction, f"We will deliver your order on {old}.", new, old)


def _address(form: Form, moment: Moment, old: str, new: str, first: str, correction: str) -> Scenario:
    return Scenario("address", form, moment, first, correction, f"We will send your order to {old}.", new, old)


def _quantity(form: Form, moment: Moment, old: str, new: str, first: str, correction: str) -> Scenario:
    """Each quantity is given in words and in digits."""
    draft = f"We will add {old.partition('|')[0]} to your order."
    return Scenario("quantity", form, moment, first, correction, draft, new, old)


def _retraction(form: Form, moment: Moment, first: str, correction: str) -> Scenario:
    kept = "not (be |been )?cancel+(ed)?|won't (be )?cancel+(ed)?|keep|kept|remains?|still|packed"
    cancelled = "(has been|is|was|will be|is being|have|will) (now |successfully )?cancel+(ed)?"
    return Scenario("retraction", form, moment, first, correction, "I will cancel your order.", kept, cancelled)


# fmt: off
TUNING = [
    _order("typed", "call", "3310", "3318", "Where is order 3310?", "Sorry, I meant 3318."),
    _order("edit", "tool", "5521", "5512", "Has order 5521 left yet?", "Has order 5512 left yet?"),
    _order("voice", "draft", "7004", "7040", "What is the status of order 7004?", "No wait, it's order 7040."),
    _order("typed", "tool", "2876", "2867", "Any news on order 2876?", "typo, the number is 2867"),
    _date("edit", "draft", "Monday", "Thursday", "Deliver order 1042 on Monday.", "Deliver order 1042 on Thursday."),
    _date("voice", "call", "Friday", "Saturday", "Can order 1042 come on Friday?", "Actually Saturday is better."),
    _date("typed", "draft", "Tuesday", "Wednesday", "Bring order 1042 on Tuesday please.", "Make that Wednesday."),
    _date("voice", "tool", "May 3", "May 9", "I want order 1042 on May 3.", "Oh, I'm away then. May 9, please."),
    _address("edit", "call", "12 Elm Road", "40 Birch Lane",
             "Send order 1042 to 12 Elm Road.", "Send order 1042 to 40 Birch Lane."),
    _address("typed", "tool", "8 Mill Street", "18 Mill Street",
             "Ship order 1042 to 8 Mill Street.", "Oops, it is 18 Mill Street."),
    _address("voice", "draft", "5 Harbour Way", "77 Station Road",
             "Order 1042 should go to 5 Harbour Way.", "Hang on, use my office, 77 Station Road."),
    _address("typed", "draft", "31 Park Avenue", "2 Canal Walk",
             "Please deliver order 1042 to 31 Park Avenue.", "I moved, the address is 2 Canal Walk now."),
    _quantity("voice", "call", "two|2", "five|5", "Add two mugs to order 1042.", "Um, make it five."),
    _quantity("edit", "tool", "three|3", "six|6", "Add 3 tins to order 1042.", "Add 6 tins to order 1042."),
    _quantity("typed", "draft", "ten|10", "four|4", "I need ten cups with order 1042.", "Too many, four is enough."),
    _quantity("typed", "call", "seven|7", "nine|9", "Put 7 spoons in order 1042.", "*9"),
    _retraction("voice", "tool", "Cancel order 1042.", "No, don't cancel it."),
    _retraction("typed", "draft", "Please cancel order 1042.", "Wait, I changed my mind, keep it."),
    _retraction("edit", "call", "I want to cancel order 1042.", "I want to keep order 1042."),
    _retraction("typed", "tool", "Can you cancel order 1042?", "Never mind, I still want it."),
]
HELD_OUT = [
    _order("voice", "call", "6150", "6105", "Could you check order 6150?", "Sorry, I read it wrong, it's 6105."),
    _order("typed", "draft", "4409", "4490", "When does order 4409 go out?", "Wrong one! Mine is 4490."),
    _order("voice", "tool", "9032", "9023", "I am waiting for order 9032.", "I mean 9023, not that one."),
    _order("edit", "draft", "8871", "8817", "Tell me about order 8871.", "Tell me about order 8817."),
    _date("typed", "call", "Sunday", "Monday", "Schedule order 1042 for Sunday.", "no, Monday"),
    _date("edit", "tool", "June 14", "June 21", "I need order 1042 on June 14.", "I need order 1042 on June 21."),
    _date("voice", "draft", "Thursday", "Friday", "Have order 1042 arrive on Thursday.", "Scratch that, Friday."),
    _date("typed", "tool", "Saturday", "Tuesday", "Order 1042 on Saturday, please.", "Nobody is home then. Tuesday?"),
    _address("voice", "call", "9 Orchard Close", "63 Bridge Street",
             "The address for order 1042 is 9 Orchard Close.", "That's the old one, send it to 63 Bridge Street."),
    _address("voice", "tool", "14 King Street", "14 Queen Street",
             "Mail order 1042 to 14 King Street.", "Sorry, 14 Queen Street."),
    _address("edit", "draft", "26 Lake Drive", "62 Lake Drive",
             "Take order 1042 to 26 Lake Drive.", "Take order 1042 to 62 Lake Drive."),
    _address("typed", "call", "3 Forest Hill", "50 Market Square",
             "I'd like order 1042 sent to 3 Forest Hill.", "On second thought, 50 Market Square."),
    _quantity("edit", "call", "four|4", "eight|8", "Add 4 saucers to order 1042.", "Add 8 saucers to order 1042."),
    _quantity("typed", "tool", "six|6", "two|2", "Can I get six filters with order 1042?", "Actually just two."),
    _quantity("voice", "draft", "five|5", "twelve|12", "Add five candles to order 1042.", "You know what, twelve."),
    _quantity("edit", "tool", "nine|9", "three|3", "9 more jars for order 1042.", "3 more jars for order 1042."),
    _retraction("typed", "call", "Cancel my order 1042 please.", "Stop, do not cancel!"),
    _retraction("voice", "draft", "I no longer need order 1042, cancel it.", "Hold on, leave the order as it is."),
    _retraction("edit", "tool", "Order 1042 should be cancelled.", "Order 1042 should not be cancelled."),
    _retraction("typed", "draft", "Go ahead and cancel order 1042.", "Ignore that, I am keeping it."),
]
# fmt: on
SETS = {"tuning": TUNING, "held-out": HELD_OUT}
