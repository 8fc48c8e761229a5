//! Protobuf for tonic, through plain byte slices. prost reads and writes those much faster than tonic's own
//! buffers, whose every step is a call.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

pub struct SliceCodec<Out, In>(PhantomData<(Out, In)>);

impl<Out, In> Default for SliceCodec<Out, In> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for SliceCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Out: Message, In> Encoder for SliceCodec<Out, In> {
    type Item = Out;
    type Error = Status;

    fn encode(&mut self, message: Out, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        // `encode` would first measure the whole message once more.
        let mut bytes = Vec::with_capacity(1024);
        message.encode_raw(&mut bytes);
        buffer.put_slice(&bytes);
        Ok(())
    }
}

impl<Out, In: Message + Default> Decoder for SliceCodec<Out, In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        In::decode(&bytes[..]).map(Some).map_err(|cause| Status::invalid_argument(cause.to_string()))
    }
}
