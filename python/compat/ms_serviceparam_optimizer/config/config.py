import pydantic


class PerformanceIndex(pydantic.BaseModel):
    generate_speed: float | None = None  # output tokens a second
    time_to_first_token: float | None = None  # seconds
    time_per_output_token: float | None = None
    success_rate: float | None = None
    throughput: float | None = None  # requests a second
