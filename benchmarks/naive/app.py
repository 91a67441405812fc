import os

from celery import Celery

app = Celery("naive", broker=os.environ["NAIVE_BROKER"])
