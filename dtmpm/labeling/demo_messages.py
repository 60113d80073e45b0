"""Generated support messages, which anyone can label without knowing a trade."""

import numpy as np
import pandas as pd

_PROBLEMS = {
    "billing": [
        "I was charged twice for the {item}",
        "the invoice for my {item} shows the wrong amount",
        "the refund for the {item} has not reached my card",
        "my discount code was not taken off the price",
        "there is a payment on my statement that I do not recognise",
        "I need a receipt with the tax shown separately",
        "the monthly fee went up without any notice",
    ],
    "delivery": [
        "the {item} should have arrived {when} and has not",
        "the tracking page for my {item} has not moved in days",
        "the courier left the parcel at the wrong address",
        "only one of the two boxes came",
        "I want the {item} sent to a pickup point instead",
        "the parcel is marked as delivered, but nothing is here",
    ],
    "faulty product": [
        "the {item} stopped working {when}",
        "my {item} will not switch on any more",
        "the {item} makes a loud rattling noise",
        "there is a crack along the side of the {item}",
        "the {item} gets very hot after a few minutes",
        "a button came off the {item} the first time I used it",
    ],
    "account": [
        "I cannot sign in since {when}",
        "the link to reset my password has expired",
        "I want to change the email address on my profile",
        "the code for two-step login never comes",
        "I would like my account and my data deleted",
    ],
}
_SHARES = (0.3, 0.35, 0.25, 0.1)
_ITEMS = ("kettle", "desk lamp", "blender", "printer", "fan", "radio", "toaster", "keyboard", "heater")
_TIMES = ("yesterday", "on Monday", "last week", "this morning", "on Friday")
_OPENINGS = (
    "",
    "",
    "Hello, ",
    "Good morning, ",
    "Sorry to write again, but ",
    "Hi there, ",
    "Just so you know, ",
)
_ASIDES = (
    *[""] * 4,
    "I paid by card.",
    "It was meant as a present.",
    "The delivery itself was quick.",
    "I have been a customer for years.",
    "The order is under my account.",
    "I bought a {item} from you before, and that was fine.",
)
_CLOSINGS = ("", "Can you help?", "Please look into it.", "What should I do?", "Thanks.", "This is urgent.")

CLASSES = tuple(_PROBLEMS)


def messages(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, list[str]]:
    """Return a table whose ids are in the column "ticket", and each row's true class."""
    random = np.random.default_rng(seed)

    def one(choices: "tuple[str, ...] | list[str]") -> str:
        return choices[random.integers(len(choices))]

    def message(topic: str) -> str:
        problem = one(_OPENINGS) + one(_PROBLEMS[topic]) + "."
        sentences = [problem[0].upper() + problem[1:], one(_ASIDES), one(_CLOSINGS)]
        return " ".join(filter(None, sentences)).format(item=one(_ITEMS), when=one(_TIMES))

    truth = random.choice(CLASSES, n_rows, p=_SHARES).tolist()
    table = {
        "ticket": [f"T-{10_000 + row}" for row in range(n_rows)],
        "channel": random.choice(["email", "chat", "web form"], n_rows),
        "earlier orders": random.geometric(0.2, n_rows) - 1,
        "message": list(map(message, truth)),
    }
    return pd.DataFrame(table), truth
