//! tonic's protobuf codec, but for one status: a message that cannot be decoded is the caller's fault.

use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder};

#[derive(Default)]
pub struct ProtobufCodec<Out, In>(tonic_prost::ProstCodec<Out, In>);

impl<Out: Message + 'static, In: Message + Default + 'static> Codec for ProtobufCodec<Out, In> {
    type Encode = Out;
    type Decode = In;
    type Encoder = tonic_prost::ProstEncoder<Out>;
    type Decoder = ProtobufDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProtobufDecoder(self.0.decoder())
    }
}

pub struct ProtobufDecoder<In>(tonic_prost::ProstDecoder<In>);

impl<In: Message + Default> Decoder for ProtobufDecoder<In> {
    type Item = In;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<In>, Status> {
        self.0.decode(buffer).map_err(|status| Status::invalid_argument(status.message()))
    }
}
