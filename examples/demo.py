"""Fits a structure and runs an adaptive test, then fits a course and guides a learner."""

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

bank = [(question, item) for item, own in instances.items() for question in own]
course = ls.Course(structure, bank)
fit = course.fit(course.simulate(2000, seed=1))
print(f"\n{fit.summary()}\n")

learner = fit.predictive.learner()
for minute in range(12):
    question = learner.next_item()
    correct = question.split()[0] in knows or minute > 7
    learner.record(question, correct, at=f"2026-09-01 09:{minute:02}")
    print(f"{question:<14}{'right' if correct else 'wrong'}")
print(f"\nLearn next: {learner.to_learn()['skill'].head(3).to_list()}")
print(f"Review first: {learner.to_review()['skill'].head(3).to_list()}")
