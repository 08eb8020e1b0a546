"""Builds a structure, fits simulated answers and runs an adaptive test."""

import learnspace as ls

structure = ls.Structure.from_prerequisites(
    [
        ("count", "add"),
        ("count", "compare"),
        ("add", "subtract"),
        ("add", "multiply"),
        ("subtract", "divide"),
        ("multiply", "divide"),
        ("divide", "fractions"),
        ("compare", "fractions"),
    ]
)
print(structure, end="\n\n")

responses = ls.Blim(structure, slip=0.08, guess=0.15).simulate(20_000, seed=1)
fit = ls.Blim(structure).fit(responses)
print(fit.summary(), end="\n\n")

knows = {"count", "add", "compare", "subtract"}
instances = {item: [f"{item} #{n}" for n in range(1, 4)] for item in structure.items}
test = ls.Assessment(fit, instances, seed=1)
while question := test.next_question():
    test.record(question, correct=question.item in knows)
    print(f"{question.instance:<14}{'right' if question.item in knows else 'wrong'}")

result = test.result()
print(f"\nKnows {sorted(result.state)} with probability {result.probability:.2f}")
print(f"Ready to learn {sorted(result.ready_to_learn)}")
