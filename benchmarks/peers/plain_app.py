"""A minimal baseline: async FastAPI and scikit-learn, without authentication or storage."""

import joblib
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()
model = joblib.load("model.joblib")


class Applicant(BaseModel):
    salary: float
    experience: float


class ScoreResponse(BaseModel):
    probability: float
    decision: str


@app.post("/score")
async def score_applicant(applicant: Applicant) -> ScoreResponse:
    probability = model.predict_proba([[applicant.salary, applicant.experience]])[0, 1]
    return ScoreResponse(
        probability=probability, decision="approve" if probability >= 0.5 else "decline"
    )
