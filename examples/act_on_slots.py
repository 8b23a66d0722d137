"""Acts on a command's slots: python act_on_slots.py MODEL FILE...

The model's grammar tags its words, as in `(start | stop) {action} (fan | pump) {machine}`.
"""

import sys

import lipbus

if len(sys.argv) < 3:
    sys.exit(__doc__)
recognizer = lipbus.load(sys.argv[1])
running: set[str] = set()
for path in sys.argv[2:]:
    for command in recognizer.recognize(path):
        machine = str(command.slots["machine"])
        if command.slots["action"] == "start":
            running.add(machine)
        else:
            running.discard(machine)
        print("running:", ", ".join(sorted(running)) or "nothing")
