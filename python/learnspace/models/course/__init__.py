"""A course: topics with prerequisites, a bank of questions, and learners who learn and forget."""

from .fit import CourseFit
from .learner import CourseLearner
from .model import Course

__all__ = ["Course", "CourseFit", "CourseLearner"]
