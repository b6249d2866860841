"""Resource limits. docs/files.md lists them for users."""

MAX_ANSWER_CHARACTERS = 20_000
MAX_PROMPT_CHARACTERS = 1_000_000
MAX_SAMPLES = 200
MAX_CLARIFICATIONS = 50
MAX_GENERATED_CLARIFICATIONS = 10
MAX_CLARIFIED_SAMPLES = 1_000
MAX_RECORD_CHARACTERS = 500_000  # The total of one record's samples.
MAX_LINE_BYTES = 16 * 2**20
MAX_JSON_FILE_BYTES = 512 * 2**20
MAX_XLSX_UNPACKED_BYTES = 4 * 2**30
MAX_NESTING_DEPTH = 32
MAX_CACHE_BYTES = 2 * 2**30
# The maximum age of a cached sample from an endpoint. It must exceed a Batch API run's length.
SAMPLE_TTL_SECONDS = 7 * 24 * 3600
MAX_PREFIX_BYTES = 2**30  # The local models' cached states for the built-in prompts.

MAX_REQUEST_BYTES = 4 * 2**20
MAX_REQUEST_RECORDS = 256
MAX_PENDING_RECORDS = 256
MAX_PROXIED_BYTES = 50 * 2**20  # A proxied request or reply, including images.
MAX_UPLOAD_BYTES = 65 * 2**20  # The openai client's 64 MiB upload part, plus multipart framing.
MAX_SHADOW_BYTES = 256 * 2**20  # The total of the queued --shadow requests.
MAX_RESULT_BYTES = 64 * 2**20  # The total of the results that are stored by id.
RESULT_TTL_SECONDS = 3600
