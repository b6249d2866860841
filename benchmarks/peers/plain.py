"""A direct implementation of sampling and the two papers on stock libraries."""

from functools import cached_property

import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.common import PEER_NLI
from eigendoubt import Settings, measures
from eigendoubt.models.local.hub import MODEL_REVISIONS
from eigendoubt.models.local.precision import choose_dtype
from eigendoubt.models.prompts.answering import build_answer_prompt
from eigendoubt.models.prompts.clarifier import build_clarifier_prompt, parse_clarifications
from eigendoubt.settings import DEFAULT_MODEL


class StockBaseline:
    def __init__(self, device):
        torch.manual_seed(0)
        self.device, dtype = device, choose_dtype(torch.device(device))
        revision = MODEL_REVISIONS[DEFAULT_MODEL]
        self.tokenizer = AutoTokenizer.from_pretrained(
            DEFAULT_MODEL, revision=revision, padding_side="left"
        )
        self.model = AutoModelForCausalLM.from_pretrained(
            DEFAULT_MODEL, revision=revision, dtype=dtype
        ).to(device)
        torch.backends.cuda.enable_cudnn_sdp(False)  # As in the package: it replans per shape.
        self.generate([{"role": "user", "content": "Hi"}], 2, 1.0)

    @cached_property
    def encoders(self):
        revision = MODEL_REVISIONS[Settings.embedder]
        embedder = SentenceTransformer(Settings.embedder, revision=revision, device=self.device)
        return embedder, CrossEncoder(PEER_NLI, device=self.device)

    def generate(self, messages, max_tokens, temperature=None):
        inputs = self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(self.device)
        sampling_options = {
            "temperature": temperature,
            "top_k": 50,
            "top_p": 0.9,
            "num_return_sequences": 10,
        }
        options = sampling_options | {"do_sample": True} if temperature else {"do_sample": False}
        output = self.model.generate(**inputs, max_new_tokens=max_tokens, **options)
        return self.tokenizer.batch_decode(
            output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )

    def generate_answer_and_samples(self, questions, max_tokens, system=None):
        chats = [
            build_answer_prompt(text, None, instruction=False, system=system) for text in questions
        ]
        return self.generate(chats, max_tokens), self.generate(chats, max_tokens, 1.0)

    def compute_scores(self, question, samples, max_tokens):
        """Run the steps of `ask` that follow generating the answer and the samples."""
        embedder, nli = self.encoders
        vectors = embedder.encode(samples)
        logits = nli.predict([(a, b) for a in samples for b in samples])[:, [0, 2, 1]]
        rsu = measures.rsu(vectors, measures.fused_graph(vectors, logits.reshape(10, 10, 3)))
        [reply] = self.generate(build_clarifier_prompt("question", question, None), 256)
        parsed = parse_clarifications(reply, "question")
        groups = [
            self.generate(
                build_answer_prompt(clarification, None, instruction=False, system=None),
                max_tokens,
                0.5,
            )
            for clarification in (parsed and parsed.questions) or [question]
        ]
        clarified = embedder.encode([text for group in groups for text in group])
        counts = torch.eye(len(groups)).repeat_interleave(10, dim=1).numpy()
        return rsu, measures.spectral_split(clarified, counts)
