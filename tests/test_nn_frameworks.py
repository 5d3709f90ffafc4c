"""A head in a Transformers model and in a Lightning module, through training, saving and loading."""

import lightning
import numpy as np
import torch
import transformers

from tailwise import nn

TOKENS = torch.randint(10, (256, 4), generator=torch.Generator().manual_seed(0))
MEANS = 20.0 * (1 + TOKENS[:, 0])
Y = torch.poisson(MEANS, torch.Generator().manual_seed(1))


class Counter(transformers.BertPreTrainedModel):
    def __init__(self, config, y_train=None):
        super().__init__(config)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.head = nn.Head(config.hidden_size, y_train, method="ddpn", kind="count")
        self.loss = nn.Loss(self.head)
        self.post_init()

    def forward(self, input_ids, labels=None):
        features = self.bert(input_ids).last_hidden_state[:, 0]
        return {"logits": self.head(features)} | ({} if labels is None else {"loss": self.loss(features, labels)})


def test_a_transformers_trainer(tmp_path, monkeypatch):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
    transformers.BertModel(transformers.BertConfig(vocab_size=10, **sizes)).save_pretrained(tmp_path / "body")
    stale = nn.Head(16, [0, 1, 2], "ddpn", "count").state
    with monkeypatch.context() as patch:  # what unfilled memory may hold at worst
        patch.setattr(
            torch,
            "empty_like",
            lambda x, **_: stale if x.shape == stale.shape else torch.full(x.shape, 9, dtype=x.dtype),
        )
        model = Counter.from_pretrained(tmp_path / "body", y_train=Y)  # which has no head
    settings = {"max_steps": 80, "learning_rate": 0.01, "per_device_train_batch_size": 64, "save_strategy": "no"}
    arguments = transformers.TrainingArguments(str(tmp_path), use_cpu=True, report_to=[], disable_tqdm=True, **settings)
    rows = [{"input_ids": tokens, "labels": y} for tokens, y in zip(TOKENS, Y, strict=True)]
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    means = model.head.predict(trainer.predict(rows).predictions, "mean")
    assert np.abs(means - MEANS.numpy()).mean() < 8
    trainer.save_model(tmp_path / "whole")
    again = Counter.from_pretrained(tmp_path / "whole")
    np.testing.assert_allclose(again.head.predict(again(TOKENS)["logits"], "mean"), means, 1e-4)


class Lit(lightning.LightningModule):
    def __init__(self, y_train=None):
        super().__init__()
        self.body = torch.nn.Embedding(10, 8)
        self.head = nn.Head(8, y_train, method="laplace+lds+fds")
        self.loss = nn.Loss(self.head)

    def training_step(self, batch):
        return self.loss(self.body(batch[0]), batch[1], progress=self.current_epoch / self.trainer.max_epochs)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


def test_a_lightning_loop(tmp_path):
    torch.manual_seed(0)
    model = Lit(Y)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=25, barebones=True, default_root_dir=tmp_path)
    trainer.fit(model, torch.utils.data.DataLoader(torch.utils.data.TensorDataset(TOKENS[:, 0], Y), 64))
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    again = Lit.load_from_checkpoint(tmp_path / "last.ckpt")
    found = [one.head.predict(one.head(one.body(TOKENS[:, 0]))) for one in (model, again)]
    assert np.abs(found[0] - MEANS.numpy()).mean() < 10
    np.testing.assert_array_equal(*found)
    assert torch.equal(again.loss.fds, model.loss.fds)
