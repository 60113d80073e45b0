"""Answer the rows that the Label screen shows."""


def answer_until_a_pause(page, give, most=10_000):
    """Return the ids that were answered. `give(id)` presses the keys."""
    asked = []
    while len(asked) < most:
        found = page.wait_for_function(
            """(last) => {
              const id = document.querySelector("article")?.dataset.id;
              if (id) return id !== last && id;
              // A pause that was planned before the last answers may yet be taken back.
              const isSettled = document.querySelector("#model").dataset.status === "ready";
              const isMeant = /Start the audit|Download/.test(document.querySelector("#next").textContent);
              return isSettled && isMeant && document.querySelector(".place .primary") && "pause";
            }""",
            arg=asked[-1] if asked else None,
            polling=5,
        ).json_value()
        if found == "pause":
            break
        give(found)
        asked.append(found)
    return asked


def by_digit(page, truth, classes=("stays", "leaves")):
    return lambda id_: page.keyboard.press(str(classes.index(truth[id_]) + 1))
