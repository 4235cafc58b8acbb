REPLACE = {"report runs/smoke": "report runs/smoke --scores mig"}
STUDY_RUNS = 1
